# Small-sample standard errors of a glmmTMB fit with random intercepts, by dense algebra on its own
# Laplace approximation. `density(eta, p)` gives each row's log density under the parameters p.
small_sample <- function(fit, density) {
  X <- getME(fit, "X"); Z <- as.matrix(getME(fit, "Z")); p <- fit$fit$par
  eta <- predict(fit, type = "link"); h <- 1e-2
  levels <- sapply(fit$modelInfo$reStruc$condReStruc, function(term) term$blockReps)
  variances <- which(!startsWith(names(p), "beta") | names(p) == "betadisp" |
                       (names(p) == "betazi" & sum(names(p) == "betazi") == 1))
  information <- function(p) {
    w <- pmax((2 * density(eta, p) - density(eta + h, p) - density(eta - h, p)) / h^2, 0)
    ZX <- crossprod(Z, w * X); prior <- diag(rep(exp(-2 * p[names(p) == "theta"]), levels))
    crossprod(X, w * X) - crossprod(ZX, solve(crossprod(Z, w * Z) + prior, ZX))
  }
  along <- function(f, p) sapply(variances, function(j) {
    move <- h * (seq_along(p) == j); (f(p + move) - f(p - move)) / (2 * h)
  })
  gradient <- function(p) {
    g <- drop(fit$obj$gr(p))
    g[variances] <- g[variances] + along(function(p) determinant(information(p))$modulus / 2, p)
    g
  }
  for (step in 1:5) p <- p - drop(vcov(fit, full = TRUE) %*% gradient(p))
  V <- solve(optimHess(p, fit$obj$fn, gradient, control = list(ndeps = 0.01 * sqrt(diag(vcov(fit, full = TRUE))))))
  slopes <- matrix(along(function(p) diag(solve(information(p))), p), ncol(X))
  v <- diag(V)[seq_len(ncol(X))]
  list(vcov = V, sd = unname(sqrt(v)), dof = unname(2 * v^2 / rowSums(slopes %*% V[variances, variances] * slopes)))
}
