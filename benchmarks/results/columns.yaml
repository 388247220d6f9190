- commands: [python -m benchmarks.columns]
  tables:
  - header: [Set, Column, 'As a list, µs', Of which converting, 'In place, µs', Speed-up]
    rows:
    - [trec6, Arrow, '0.47', '0.05', '0.43', 1.11×]
    - [trec6, Polars, '0.48', '0.05', '0.43', 1.10×]
    - [trec6, pandas, '0.48', '0.06', '0.43', 1.12×]
    - [ag_news, Arrow, '1.46', '0.07', '1.38', 1.06×]
    - [ag_news, Polars, '1.48', '0.07', '1.39', 1.06×]
    - [ag_news, pandas, '1.48', '0.08', '1.39', 1.07×]
    - [imdb, Arrow, '8.89', '0.32', '8.36', 1.06×]
    - [imdb, Polars, '8.77', '0.29', '8.36', 1.05×]
    - [imdb, pandas, '8.74', '0.30', '8.33', 1.05×]
    - [ru_intents, Arrow, '2.50', '0.24', '2.12', 1.18×]
    - [ru_intents, Polars, '2.50', '0.24', '2.13', 1.17×]
    - [ru_intents, pandas, '2.51', '0.25', '2.13', 1.18×]
    caption: 'Time per text for `predict` on one thread: the median of 15 rounds of 5,000 test texts, repeated where a set has fewer.'
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
