from tensorflow_datasets.core import registered

from mocode_jax.datasets.ntu import builder

with registered.skip_registration():

    class Ntu(builder.Ntu):
        """Entry point for `tfds build`."""
