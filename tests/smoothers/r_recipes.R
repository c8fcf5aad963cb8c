# Writes r_recipes.json: what R's base smoothers return. Run it with Rscript.
i <- 1:60
x <- round(5 + 5 * sin(i^2), 1)  # uneven, with ties
z <- 40 * cos(i^3)
y <- sin(x) + z / 40 + 0.3 * sin(i^4) + 8 * (i %% 13 == 0)
qx <- c(1, 2.5, 5, 7.5, 9); qz <- c(-30, -10, 0, 10, 30)
two <- function(...) predict(
  loess(y ~ x + z, degree = 1, span = 0.6, surface = "direct", ...), data.frame(x = qx, z = qz))
one <- function(...) predict(loess(y ~ x, surface = "direct", ...), data.frame(x = qx))
in_order <- function(f, iter) lowess(x, y, f, iter, delta = 0)$y[rank(x, ties.method = "first")]
fits <- list(
  x = x, z = z, y = y, qx = qx, qz = qz,
  ksmooth_box = ksmooth(round(x), y, "box", 2, x.points = qx)$y,
  ksmooth_normal = ksmooth(x, y, "normal", 2, x.points = qx)$y,
  loess_normalised = two(), loess_raw = two(normalize = FALSE),
  loess_wide = one(span = 1.5), loess_symmetric = one(span = 0.5, degree = 1, family = "symmetric"),
  lowess_default = in_order(2 / 3, 3), lowess_narrow = in_order(0.2, 2))
lines <- sapply(fits, function(v) paste(sprintf("%.15g", v), collapse = ", "))
writeLines(c("{", paste0('  "', names(fits), '": [', lines, "],"),
  sprintf('  "made_with": "%s"', R.version.string), "}"), "r_recipes.json")
