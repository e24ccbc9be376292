"""What configs are made of. Annotate a setting with one of these types to give it limits and a meaning."""

from mocode_jax.settings.fields import Auto, Count, DataPath, DataSize, Frames, Positive, Role, Section, Share, Weight

__all__ = ["Auto", "Count", "DataPath", "DataSize", "Frames", "Positive", "Role", "Section", "Share", "Weight"]
