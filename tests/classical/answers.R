# Writes answers.json, which test_against_r.py reads. Run it in this folder with Rscript.
suppressMessages(for (p in c("MASS", "survival", "pscl", "betareg", "glmmTMB", "lme4",
                             "mgcv", "car", "statmod")) library(p, character.only = TRUE))
options(warn = -1)
source("../mixed/small_sample.R")
births <- transform(birthwt, race = factor(race), w = age / 10 + ftv)
data(GasolineYield, bioChemists)
GasolineYield$y <- GasolineYield$yield
Insurance$Age <- relevel(factor(Insurance$Age, ordered = FALSE), "25-29")
tight <- glm.control(1e-14, 100)
exact <- survreg.control(rel.tolerance = 1e-13, maxiter = 100)

text <- function(x) {
  if (is.list(x)) return(paste0("{", paste0('"', names(x), '": ', sapply(x, text), collapse = ", "), "}"))
  if (is.character(x)) return(encodeString(x, quote = '"'))
  paste0("[", paste(signif(as.numeric(x), 9), collapse = ", "), "]")
}
lines <- c()
answer <- function(name, call, kinds = c(), tests = NULL, covariance = NULL, more = list()) {
  m <- eval(substitute(call), globalenv())
  found <- list(call = deparse1(substitute(call)), criteria = c(logLik(m), AIC(m), BIC(m)))
  # Four rows from end to end, and the sum of all the squares.
  some <- function(r) c(r[round(seq(1, length(r), length.out = 4))], sum(r^2))
  for (kind in kinds) found[[kind]] <- some(residuals(m, type = kind))
  for (kind in names(more)) found[[kind]] <- some(more[[kind]](m))
  if (!is.null(tests)) found$p_value <- na.omit(rev(tests(m))[[1]])
  if (!is.null(covariance)) found$vcov <- as.matrix(covariance(m))[2, 1:2]
  lines <<- c(lines, paste0('"', name, '": ', text(found)))
}
three <- c("response", "pearson", "deviance")
ratios <- function(m) drop1(m, test = "Chisq")
conditional <- function(m) vcov(m)$cond
# Each term is dropped, and every other parameter is estimated again.
refits <- function(m, ...) data.frame(p = sapply(list(...), function(f) {
  small <- logLik(update(m, f))
  pchisq(2 * (logLik(m) - small), attr(logLik(m), "df") - attr(small, "df"), lower.tail = FALSE)
}))

answer("lm", lm(bwt ~ race * smoke + lwt, births), three, Anova, vcov)
answer("lm-weights", lm(bwt ~ race * smoke + lwt + offset(10 * age), births, weights = w), three, Anova, vcov)
answer("logit", glm(low ~ race * smoke + lwt, binomial, births, control = tight), three, Anova, vcov)
answer("probit", glm(low ~ race + lwt, binomial("probit"), births, control = tight), three, Anova)
answer("cloglog", glm(low ~ race + lwt, binomial("cloglog"), births, control = tight), three, Anova)
for (link in c("logit", "probit", "cloglog"))
  answer(paste0("binomial-", link), glm(cbind(incidence, size - incidence) ~ period, binomial(link), cbpp, control = tight), three, Anova)
answer("poisson", glm(Claims ~ District + Age + offset(log(Holders)), poisson, Insurance, control = tight), three, Anova, vcov)
answer("negative-binomial", glm.nb(Days ~ Sex + Eth + Age, quine, control = tight), three,
       function(m) refits(m, ~ . - Sex, ~ . - Eth, ~ . - Age))
# glm's likelihood does not use the MLE of the dispersion, and glmmTMB's does.
by_glm <- glm(bwt ~ race + lwt, Gamma("log"), births, control = tight)
answer("gamma", glmmTMB(bwt ~ race + lwt, births, Gamma("log")), c(), ratios, conditional,
       list(response = function(m) residuals(by_glm, "response"), pearson = function(m) residuals(by_glm, "pearson"),
            deviance = function(m) residuals(by_glm), quantile = function(m) qres.gamma(by_glm, gamma.dispersion(by_glm))))
answer("beta", betareg(y ~ temp + pressure, GasolineYield), c("response", "pearson", "quantile"),
       function(m) refits(m, ~ . - temp, ~ . - pressure), NULL,
       list(deviance = function(m) residuals(gam(y ~ temp + pressure, betar(m$coefficients$precision), GasolineYield))))
answer("beta-binomial", glmmTMB(cbind(incidence, size - incidence) ~ period, cbpp, betabinomial), "response", ratios, conditional,
       # glmmTMB's Pearson residuals have the binomial's variance.
       list(pearson = function(m) residuals(m, "pearson") * sqrt((sigma(m) + 1) / (sigma(m) + cbpp$size))))
answer("student-t", glmmTMB(medv ~ rm + lstat, Boston, t_family), "response", ratios, conditional)
answer("sigma-formula", glmmTMB(bwt ~ race + lwt, births, dispformula = ~ smoke), c("response", "pearson"),
       function(m) data.frame(p = c(ratios(m)[-1, 4], anova(update(m, dispformula = ~ 1), m)[2, 8])), conditional)
for (counts in c("poisson", "negbin")) {
  control <- zeroinfl.control(reltol = 1e-14)
  by_call <- function(fit, control) function(m) data.frame(p = sapply(
    c(art ~ ment | ment, art ~ fem | ment, art ~ fem + ment | 1),
    function(f) pchisq(2 * (logLik(m) - logLik(fit(f, bioChemists, dist = counts, control = control))), 1, lower.tail = FALSE)))
  answer(paste0("zero-inflated-", counts), zeroinfl(art ~ fem + ment | ment, bioChemists, dist = counts, reltol = 1e-14),
         c("response", "pearson"), by_call(zeroinfl, control))
  answer(paste0("hurdle-", counts), hurdle(art ~ fem + ment | ment, bioChemists, dist = counts, reltol = 1e-14),
         c("response", "pearson"), by_call(hurdle, hurdle.control(reltol = 1e-14)))
}
answer("softmax", nnet::multinom(race ~ smoke + lwt, births, reltol = 1e-15, maxit = 1000, trace = FALSE), c(), Anova, NULL,
       list(response = function(m) residuals(m)[, 2]))
answer("ordinal", polr(Sat ~ Infl + Type * Cont, housing, Freq, Hess = TRUE, control = list(reltol = 1e-14)), c(), Anova)
for (times in c("weibull", "lognormal", "loglogistic"))
  answer(times, survreg(Surv(time, status) ~ karno + celltype, veteran, dist = times, control = exact), "deviance",
         function(m) refits(m, ~ . - karno, ~ . - celltype))
answer("tobit", survreg(Surv(durable, durable > 0, type = "left") ~ age + quant, tobin, dist = "gaussian", control = exact),
       "deviance", Anova, vcov)
answer("cox", coxph(Surv(time, status) ~ karno + celltype + strata(trt), veteran), c("martingale", "deviance"),
       function(m) refits(m, ~ . - karno, ~ . - celltype))
answer("cox-entry", coxph(Surv(start, stop, event) ~ age + surgery, heart), c("martingale", "deviance"), Anova)
answer("matched", clogit(case ~ spontaneous + induced + strata(stratum), infert, method = "efron"), c("martingale", "deviance"),
       function(m) refits(m, ~ . - spontaneous, ~ . - induced))
answer("absorbed", fixest::fepois(TICKS ~ cHEIGHT | YEAR, grouseticks, glm.tol = 1e-11), three)
answer("lmer", lmer(Reaction ~ Days + (Days | Subject), sleepstudy, REML = FALSE), three, ratios)
answer("lmer-weights", lmer(Reaction ~ Days + (1 | Subject), sleepstudy, REML = FALSE, weights = Days + 1), three, ratios)
answer("lmer-singular", lmer(Yield ~ (1 | Batch), Dyestuff2, REML = FALSE), "response")
answer("glmm", glmmTMB(cbind(incidence, size - incidence) ~ period + (1 | herd), cbpp, binomial), three, ratios,
       function(m) small_sample(m, function(eta, p) dbinom(cbpp$incidence, cbpp$size, plogis(eta), log = TRUE))$vcov)
answer("glmm-counts", glmmTMB(TICKS ~ YEAR + cHEIGHT + (1 | LOCATION), grouseticks, nbinom2), c("response", "pearson"), ratios,
       function(m) small_sample(m, function(eta, p) dnbinom(grouseticks$TICKS, exp(p["betadisp"]), mu = exp(eta), log = TRUE))$vcov)

# Nested fits.
tested <- function(name, call) {
  found <- eval(substitute(call), globalenv())
  lines <<- c(lines, paste0('"nested-', name, '": ', text(list(call = deparse1(substitute(call)), p_value = na.omit(rev(found)[[1]])))))
}
tested("lm", anova(lm(bwt ~ lwt, births), lm(bwt ~ race + lwt, births), lm(bwt ~ race * smoke + poly(lwt, 2), births)))
tested("glm", anova(glm(low ~ I(smoke + ht) + offset(-lwt / 100), binomial, births, control = tight),
                    glm(low ~ smoke + ht + lwt, binomial, births, control = tight), test = "Chisq"))
tested("lmer", anova(lmer(Reaction ~ Days + (Days || Subject), sleepstudy), lmer(Reaction ~ Days + (Days | Subject), sleepstudy)))
tested("slope", anova(lmer(Reaction ~ Days + (1 | Subject), sleepstudy), lmer(Reaction ~ Days + (Days | Subject), sleepstudy)))
tested("wald", Anova(glm(low ~ race * smoke + lwt, binomial, births, control = tight), test.statistic = "Wald"))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "answers.json")
