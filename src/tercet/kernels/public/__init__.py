"""Kernels on users' NumPy arrays. They check every argument, and touch no byte outside one."""

from tercet.kernels.public.elementwise import convert as convert
from tercet.kernels.public.elementwise import multiply_add as multiply_add
from tercet.kernels.public.elementwise import select as select
from tercet.kernels.public.layout import broadcast as broadcast
from tercet.kernels.public.layout import copy as copy
from tercet.kernels.public.layout import pad as pad
from tercet.kernels.public.layout import reverse as reverse
from tercet.kernels.public.layout import tile as tile
from tercet.kernels.public.layout import transpose as transpose
from tercet.kernels.public.matrices import matmul as matmul
from tercet.kernels.public.matrices import quantise_multiplier as quantise_multiplier
from tercet.kernels.public.matrices import quantised_matmul as quantised_matmul
from tercet.kernels.public.reducing import reduce_max as reduce_max
from tercet.kernels.public.reducing import reduce_min as reduce_min
from tercet.kernels.public.reducing import reduce_sum as reduce_sum
