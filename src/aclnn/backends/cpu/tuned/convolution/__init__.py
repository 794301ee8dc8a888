"""Convolutions and their gradients with vectors along the image, which suits any number of channels.

The batch's images are laid under each other, and their rows end to end, with padding between. A tap is then one offset
into that *plane*, and small images fill vectors too. With a stride, each *phase* of the long image is a plane.
"""
