"""From the text of a broker's or a client's error to the partition, the batch and the finding."""
