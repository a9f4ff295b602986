"""Finding the right bytes of a damaged batch from the batch itself and its neighbours."""
