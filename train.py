"""The same as `mocode train`."""

import sys

from mocode_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
