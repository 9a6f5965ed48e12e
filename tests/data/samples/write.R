# Writes this folder's samples, which Python cannot write as R does: Rscript write.R
trial <- data.frame(
  y = c(1.5, 2.25, NA, 4.1, 3.3, 6.2, 5.9, 8.4),
  dose = c(1L, 2L, 3L, 4L, NA, 6L, 7L, 9L),
  arm = factor(c("new drug", "placebo", "placebo", NA, "new drug", "new drug", "placebo", "placebo")),
  site = c("Zürich", "Bern", "Bern", "Zürich", "Bern", "Bern", "Zürich", "Bern")
)
write.csv(trial, "trial.csv", row.names = FALSE, na = "")
write.table(trial, "trial.txt")
write.table(trial, "trial-semicolons.txt", sep = ";", dec = ",")
saveRDS(tibble::as_tibble(trial), "trial.rds")
save(trial, file = "trial.rda", compress = "xz")
haven::write_dta(trial, "trial.dta")
haven::write_sav(trial, "trial.sav")
haven::write_sas(transform(trial, arm = as.character(arm)), "trial.sas7bdat")
system("gzip -9nf trial.sas7bdat")

kinds <- data.frame(
  grade = factor(c("low", "high", "mid"), c("low", "mid", "high"), ordered = TRUE),
  day = as.Date(c("2024-01-15", NA, "2024-03-01")),
  time = as.POSIXct(c("2024-01-15 10:30", NA, "2024-03-01 00:00"), tz = "UTC"),
  flag = c(TRUE, NA, FALSE),
  id = bit64::as.integer64(c("9007199254740993", NA, "5")),
  row.names = c("Ann", "Bo", "Cy")
)
kinds$z <- scale(1:3)
kinds$answer <- haven::labelled_spss(c(2, 9, 1), c(yes = 1, no = 2, refused = 9), na_values = 9)
model <- lm(y ~ dose, trial)
save(kinds, trial, model, file = "workspace.RData")

saveRDS(tibble::tibble(
  sex = haven::labelled(c("M", "F", "M"), c(Male = "M", Female = "F")),
  vote = haven::labelled(c(2, haven::tagged_na("a"), 1), c(yes = 1, no = 2, refused = haven::tagged_na("a")))
), "labelled.rds")

odd <- data.frame(y = c(1.5, 2.5, 4), digits = as.character(c(1, 0.1 + 0.2, NA)))
odd$counts <- as.character(c(100000L, NA, 3L))
odd$gap <- addNA(factor(c("a", NA, "b")))
odd$survived <- survival::Surv(1:3, c(1, 0, 1))
odd$nested <- list(1, 2:3, "a")
odd$latin <- c("a", rawToChar(as.raw(c(0x5a, 0xfc))), "b")
helper <- function(x) x + 1
save(odd, helper, file = "odd.rda")
saveRDS(data.frame(x = 1:2, x = 3:4, check.names = FALSE), "twice.rds")
unmarked <- rawToChar(charToRaw("Zürich"))
saveRDS(data.frame(site = c(unmarked, "Bern"), f = factor(c(unmarked, "Bern"))), "unmarked.rds", version = 2)
