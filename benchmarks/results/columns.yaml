- commands: [python -m benchmarks.columns]
  tables:
  - header: [Set, Column, 'As a list, µs', Of which converting, 'In place, µs', Speed-up]
    rows:
    - [trec6, Arrow, '0.39', '0.05', '0.33', 1.17×]
    - [trec6, Polars, '0.40', '0.05', '0.34', 1.18×]
    - [trec6, pandas, '0.40', '0.06', '0.33', 1.20×]
    - [ag_news, Arrow, '1.48', '0.08', '1.36', 1.09×]
    - [ag_news, Polars, '1.49', '0.09', '1.38', 1.08×]
    - [ag_news, pandas, '1.52', '0.12', '1.38', 1.10×]
    - [imdb, Arrow, '8.36', '0.42', '7.64', 1.09×]
    - [imdb, Polars, '8.33', '0.43', '7.69', 1.08×]
    - [imdb, pandas, '8.35', '0.46', '7.63', 1.09×]
    - [ru_intents, Arrow, '1.60', '0.25', '1.16', 1.38×]
    - [ru_intents, Polars, '1.61', '0.24', '1.17', 1.38×]
    - [ru_intents, pandas, '1.64', '0.27', '1.18', 1.39×]
    caption: 'Time per text for `predict` on one thread: the median of 15 rounds of 5,000 test texts, repeated where a set has fewer.'
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
