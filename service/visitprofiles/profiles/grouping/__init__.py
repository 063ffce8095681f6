"""Sessions to groups: weights, medoids, merging and memberships."""
