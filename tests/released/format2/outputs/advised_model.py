from sklearn.ensemble import HistGradientBoostingClassifier
from causalbook.stability.reading.table import load

table = load(data, 'late', 'time', None)
X = table.columns[['carrier', 'origin', 'distance', 'hour', 'temp', 'humid', 'wind_speed', 'visib']]
model = HistGradientBoostingClassifier(early_stopping=True, random_state=0)
model.fit(X, table.y)
# load gives text in lower case, and new rows must match it.
