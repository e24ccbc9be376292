from tensorflow_datasets.core import registered

from mocode_jax.data import ntu

with registered.skip_registration():

    class Ntu(ntu.Ntu):
        """Entry point for `tfds build`."""
