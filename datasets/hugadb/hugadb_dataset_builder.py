from tensorflow_datasets.core import registered

from mocode_jax.datasets.hugadb import builder

with registered.skip_registration():

    class Hugadb(builder.Hugadb):
        """Entry point for `tfds build`."""
