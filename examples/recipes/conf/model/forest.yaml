_target_: sklearn.ensemble.RandomForestClassifier
n_estimators: 50
max_depth: null
