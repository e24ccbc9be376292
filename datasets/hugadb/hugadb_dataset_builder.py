from tensorflow_datasets.core import registered

from mocode_jax.data import hugadb

with registered.skip_registration():

    class Hugadb(hugadb.Hugadb):
        """Entry point for `tfds build`."""
