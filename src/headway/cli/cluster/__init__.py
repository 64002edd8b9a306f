"""Commands that show the cluster, reserve its nodes, or simulate it."""
