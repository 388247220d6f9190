- commands: [python -m benchmarks.footprint]
  tables:
  - header: [Set, 'Test accuracy, %', 'File, MB', 'Import and load, s', 'Predicting, MB', 'Training, GB', Training time, Budget]
    rows:
    - [trec6, '93.4', '4.1', '0.20', '79', '1.7', 3.8m (96%), 4m]
    - [ag_news, '91.8', '8.5', '0.22', '92', '2.1', 4m (100%), 4m]
    - [dbpedia14, '97.7', '8.9', '0.22', '93', '2.3', 4m (101%), 4m]
    - [imdb, '91.8', '6.4', '0.21', '86', '1.9', 3.3m (82%), 4m]
    caption: Seed 0. Memory is peak resident size.
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
