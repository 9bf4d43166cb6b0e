"""Column names and category labels that the publishers' data files leave out."""

ADULT = """
    age workclass fnlwgt education education-num marital-status occupation relationship race sex
    capital-gain capital-loss hours-per-week native-country income
"""
BIKE = """
    instant dteday season yr mnth holiday weekday workingday weathersit temp atemp hum windspeed
    casual registered cnt
"""
CALIFORNIA = "MedInc HouseAge AveRooms AveBedrms Population AveOccup Latitude Longitude MedHouseVal"
CRIME = """
    population householdsize racepctblack racePctWhite racePctAsian racePctHisp agePct12t21
    agePct12t29 agePct16t24 agePct65up numbUrban pctUrban medIncome pctWWage pctWFarmSelf pctWInvInc
    pctWSocSec pctWPubAsst pctWRetire medFamInc perCapInc whitePerCap blackPerCap indianPerCap
    AsianPerCap HispPerCap NumUnderPov PctPopUnderPov PctLess9thGrade PctNotHSGrad PctBSorMore
    PctUnemployed PctEmploy PctEmplManu PctEmplProfServ PctOccupManu PctOccupMgmtProf MalePctDivorce
    MalePctNevMarr FemalePctDiv TotalPctDiv PersPerFam PctFam2Par PctKids2Par PctYoungKids2Par
    PctTeen2Par PctWorkMomYoungKids PctWorkMom NumKidsBornNeverMar PctKidsBornNeverMar NumImmig
    PctImmigRecent PctImmigRec5 PctImmigRec8 PctImmigRec10 PctRecentImmig PctRecImmig5 PctRecImmig8
    PctRecImmig10 PctSpeakEnglOnly PctNotSpeakEnglWell PctLargHouseFam PctLargHouseOccup
    PersPerOccupHous PersPerOwnOccHous PersPerRentOccHous PctPersOwnOccup PctPersDenseHous
    PctHousLess3BR MedNumB HousVacant PctHousOccup PctHousOwnOcc PctVacantBoarded PctVacMore6Mos
    MedYrHousBuilt PctHousNoPhone PctWOFullPlumb OwnOccLowQuart OwnOccMedVal OwnOccHiQuart
    OwnOccQrange RentLowQ RentMedian RentHighQ RentQrange MedRent MedRentPctHousInc MedOwnCostPctInc
    MedOwnCostPctIncNoMtg NumInShelters NumStreet PctForeignBorn PctBornSameState PctSameHouse85
    PctSameCity85 PctSameState85 LandArea PopDens PctUsePubTrans LemasPctOfficDrugUn
    ViolentCrimesPerPop
"""
GERMAN = """
    checking_status duration credit_history purpose credit_amount savings employment_since
    installment_rate personal_status_sex other_debtors residence_since property age
    other_installment_plans housing existing_credits job people_liable telephone foreign_worker
    credit_risk
"""
HEART = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"
WINE = """
    fixed_acidity volatile_acidity citric_acid residual_sugar chlorides free_sulfur_dioxide
    total_sulfur_dioxide density pH sulphates alcohol color quality
"""

# For each coded column of German Credit, the number that ends its first code, and the labels.
GERMAN_CODES = {
    "checking_status": (1, "<0 DM;0 to <200 DM;>=200 DM;no checking account"),
    "credit_history": (
        0,
        "no credits or all paid duly;all paid duly at this bank;existing paid duly;past delay;"
        "critical or other credits",
    ),
    "purpose": (
        0,
        "new car;used car;furniture/equipment;radio/television;domestic appliances;repairs;"
        "education;vacation;retraining;business;others",
    ),
    "savings": (1, "<100 DM;100 to <500 DM;500 to <1000 DM;>=1000 DM;unknown or no savings"),
    "employment_since": (1, "unemployed;<1 year;1 to <4 years;4 to <7 years;>=7 years"),
    "personal_status_sex": (
        1,
        "male divorced/separated;female divorced/separated/married;male single;"
        "male married/widowed",
    ),
    "other_debtors": (1, "no other debtor;co-applicant;guarantor"),
    "property": (
        1,
        "real estate;building society/life insurance;car or other;unknown or no property",
    ),
    "other_installment_plans": (1, "bank;stores;no other plan"),
    "housing": (1, "rent;own;for free"),
    "job": (
        1,
        "unemployed/unskilled non-resident;unskilled resident;skilled;"
        "management/self-employed/highly qualified",
    ),
    "telephone": (1, "no;yes"),
    "foreign_worker": (1, "yes;no"),
}
