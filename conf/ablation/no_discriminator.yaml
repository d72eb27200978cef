# @package generator
adversarial_weight: 0
