from tensorflow_datasets.core import registered

from mocode_jax.datasets.nwucla import builder

with registered.skip_registration():

    class Nwucla(builder.Nwucla):
        """Entry point for `tfds build`."""
