# @package generator
latent: 1
