from tensorflow_datasets.core import registered

from mocode_jax.data import nwucla

with registered.skip_registration():

    class Nwucla(nwucla.Nwucla):
        """Entry point for `tfds build`."""
