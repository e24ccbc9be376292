"""The same as `mocode probe`."""

import sys

from mocode_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["probe", *sys.argv[1:]]))
