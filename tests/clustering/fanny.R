# Writes fanny.csv: Rscript tests/clustering/fanny.R > tests/clustering/fanny.csv
library(cluster)
set.seed(1)
points <- round(cbind(x = rep(c(0, 4, 1), 15), y = rep(c(0, 1, 5), 15)) + rnorm(90), 2)
memberships <- function(dissimilarities) {
  round(fanny(dissimilarities, 3, memb.exp = 2, tol = 1e-15, maxit = 5000)$membership, 6)
}
table <- data.frame(
  points,
  sqeuclidean = memberships(dist(points)^2),
  euclidean = memberships(dist(points)),
  l1 = memberships(dist(points, "manhattan"))
)
write.csv(table, quote = FALSE, row.names = FALSE)
