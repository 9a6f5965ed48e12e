"""Discriminants and naive Bayes: a distribution of the columns for each class.

- `predict_proba` averages p(x, class) over the posterior and then normalises. Intervals and
  entropies therefore weight each draw by p(x), and warn of a row so unusual that few draws count.
  With many columns for the rows they draw each class's score directly, and need no weights.
- With a formula, a value that is missing at prediction is integrated out exactly.
- A Gaussian column that is constant over all rows is left out, and its spread is reported as 0.
- With over 1,000 parameters, exact draws are not kept or saved, but made from the seed when needed.
- `prior="jeffreys"` is refused, because Jeffreys's rule gives one prior for means and covariances
  taken together, and another for each taken alone.

A MAP's intervals stay inside each parameter's range: Student's t for a mean, χ² for a variance or
an sd, Wilson's for a probability, and the score interval for a rate. Covariances and directions
have Wald's.

Under the weak prior, "worth one row" means counting as much as one more row of data.

- **Means** are centred on each class's own mean, and worth 0.01 rows.
- **Variances** are centred on the variance pooled within classes, and worth one row (up to four in
  a class of under three rows). For a class's own variance, that centre is first moved into the
  class's 90% confidence interval, so a wide class cannot inflate a narrow one. A column that is
  constant in one class takes the pooled variance.
- **Correlations** shrink towards zero, by the amount that maximises the marginal likelihood, up to
  the worth of 5% of the rows. More would narrow the variances' intervals. Where the rows far
  outnumber the columns, that limit holds in the thinnest direction too.

The noise in many columns adds up to a separation that is not there. So each class's prior moves
towards the other classes' rows, and may be worth as many of them. This fades in from about 4 + m/4
columns, where 1/m is 1/(the class's rows) + 1/(the other rows).

- Shared covariance, and Fisher's: a class borrows means, except along directions with over three
  times a column's variance. How much: the least that is within 0.01 of the best left-out log loss,
  as generalised cross-validation estimates it.
- A covariance for each class: a class borrows the same, and the other classes' scatter. How much:
  all, if their variances and correlations differ by noise alone, which gives the shared model; none
  if they clearly differ.
- Naive Bayes: a class borrows means, variances, and the probabilities of flags and levels. How
  much: by marginal likelihood over the columns.

A column whose gap stands out, at the 5% level among so many, keeps it. A smaller real gap is shrunk
with the noise, so intervals hold on average over the columns, and less well for that one.

Naive Bayes, and a discriminant with many columns, predict up to 2,000 of their rows, and warn of
overconfidence if they make over twice the errors that they claim. Small wide tables are
cross-validated for this. `partial_fit` keeps no rows to check.
"""
