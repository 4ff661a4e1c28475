"""The map of one host: which processors and GPUs each rank gets.

Other folders use every module. They also run on execution hosts, so they import no library.
"""
