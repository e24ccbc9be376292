from tensorflow_datasets.core import registered

from mocode_jax.datasets.jigsaws import builder

with registered.skip_registration():

    class Jigsaws(builder.Jigsaws):
        """Entry point for `tfds build`."""
