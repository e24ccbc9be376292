"""What the models of clips share: two augmented views of each clip, and InfoNCE between them."""
