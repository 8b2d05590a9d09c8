"""AES-128 on traced booleans, and the layout in which Moose encrypts tensors with it."""

from tercet.moose.aes.cipher import encrypt
from tercet.moose.aes.tensors import decrypt

__all__ = ["decrypt", "encrypt"]
