"""From codes to segments: keyframes, clustering, and decoding with an HMM."""
