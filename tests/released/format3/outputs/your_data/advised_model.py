from sklearn.ensemble import HistGradientBoostingClassifier
from causalbook.stability import TableModel, read_table

X, y, time = read_table(data, 'late', 'time', ['carrier', 'origin', 'distance', 'hour', 'temp', 'humid', 'wind_speed', 'visib'])
model = TableModel(HistGradientBoostingClassifier(early_stopping=True, random_state=0)).fit(X, y)
# Then: model.predict(new_rows[X.columns])
