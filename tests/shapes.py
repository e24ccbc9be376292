"""The checker that jaxtyping applies to `ops`, `nn` and `models` in every test. An `int` passes for a `float`."""

from beartype import BeartypeConf, beartype

checked = beartype(conf=BeartypeConf(is_pep484_tower=True))
