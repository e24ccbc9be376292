from tensorflow_datasets.core import registered

from mocode_jax.data import jigsaws

with registered.skip_registration():

    class Jigsaws(jigsaws.Jigsaws):
        """Entry point for `tfds build`."""
