"""Maps for aligned volumes, measured rather than trained: how the classes differ in shape, shade and lesions."""
