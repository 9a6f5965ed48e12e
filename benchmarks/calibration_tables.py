"""The public tables that judge calibration, chosen before any of them was fitted.

The method's constants were tuned on other tables.
"""

NUMBERS = {
    "AER/CPSSW8": "earnings ~ gender + age + region + education",
    "AER/CollegeDistance": "score ~ gender + ethnicity + fcollege + mcollege + income + distance",
    "AER/NMES1988": "visits ~ health + chronic + gender + school + insurance",
    "COUNT/azpro": "los ~ procedure + sex + age75 + admit",
    "Ecdat/BudgetFood": "wfood ~ log(totexp) + age + size + town",
    "Ecdat/Computers": "price ~ speed + hd + ram + screen + cd + premium + trend",
    "Ecdat/VietNamH": "lntotal ~ sex + age + educyr + farm + urban + hhsize",
    "HistData/GaltonFamilies": "childHeight ~ father + mother + gender",
    "MASS/Boston": "medv ~ crim + nox + rm + dis + ptratio + lstat",
    "carData/SLID": "wages ~ education + age + sex",
    "datasets/quakes": "stations ~ mag + depth + lat + long",
    "gapminder/gapminder": "lifeExp ~ log(gdpPercap) + year + continent",
    "mlmRev/Exam": "normexam ~ standLRT + sex + schavg",
    "modeldata/concrete": "compressive_strength ~ cement + fly_ash + water + age",
    "mosaicData/SaratogaHouses": "price ~ livingArea + landValue + bathrooms + age",
    "mosaicData/TenMileRace": "net ~ age + sex",
    "nycflights13/flights": "arr_delay ~ dep_delay + distance + origin",
    "openintro/births14": "weight ~ weeks + mage + sex + habit",
    "robustbase/NOxEmissions": "LNOx ~ LNOxEm + sqrtWS",
    "wooldridge/k401ksubs": "nettfa ~ inc + age + marr + e401k",
}

# Each with the estimator that is fitted to it.
CLASSES = {
    "AER/HMDA": ("LogisticRegression", "deny ~ pirat + lvrat + chist + phist + insurance"),
    "Ecdat/Fishing": ("LogisticRegression", "mode ~ income + pbeach + pboat + cbeach + ccharter"),
    "ISLR/OJ": ("Perceptron", "Purchase ~ LoyalCH + PriceDiff"),
    "Stat2Data/Hawks": ("GaussianDiscriminant", "Species ~ Wing + Weight + Tail"),
    "carData/BEPS": ("LogisticRegression", "vote ~ age + Blair + Hague + Kennedy + Europe"),
    "carData/Chile": ("NaiveBayes", "vote ~ statusquo + age + sex + education"),
    "carData/WVS": ("LogisticRegression", "poverty ~ religion + degree + country + age + gender"),
    "DAAG/spam7": ("NaiveBayes", "yesno ~ dollar + bang + money + n000 + make"),
    "modeldata/hpc_data": ("FisherDiscriminant", "`class` ~ log(compounds) + log(input_fields)"),
    "modeldata/mlc_churn": (
        "GaussianDiscriminant",
        "churn ~ total_day_minutes + total_eve_minutes + number_customer_service_calls",
    ),
}
