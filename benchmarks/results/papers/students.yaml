- commands: [python -m benchmarks.papers.students --teachers fasttext bilstm ulmfit --students kim-cnn]
  tables:
  - header: [Teacher, Validation, Test, Student, Validation, Test, µs per text]
    rows:
    - [fasttext, '80.2 (79.9, 80.0, 80.8)', '86.7 (85.6, 87.6, 87.0)', kim-cnn, '82.9 (82.4, 82.4, 83.8)', '88.7 (86.8, 87.6, 91.8)', '1.5']
    - [bilstm, '89.6 (88.5, 90.2, 90.2)', '91.9 (93.0, 91.8, 90.8)', kim-cnn, '88.3 (88.1, 88.5, 88.3)', '91.7 (93.2, 91.2, 90.6)', '0.9']
    - [ulmfit, '90.4 (88.9, 91.7, 90.6)', '94.9 (96.6, 93.2, 94.8)', kim-cnn, '89.8 (89.5, 91.1, 88.9)', '92.5 (94.2, 92.8, 90.4)', '1.6']
    caption: trec6. Accuracy in %; with several seeds, the mean and then each seed.
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  findings: |
    [The claims](#its-three-claims) compare these students, with intervals.
- commands: [python -m benchmarks.papers.students --teachers transformer --seeds 0]
  tables:
  - header: [Teacher, Validation, Test, Student, Validation, Test, µs per text]
    rows:
    - [transformer, '93.4', '97.2', kim-cnn, '90.6', '94.2', '4.9']
    - [transformer, '93.4', '97.2', deep-cnn-1, '90.3', '93.8', '84.7']
    - [transformer, '93.4', '97.2', deep-cnn-2, '89.9', '94.2', '194.5']
    - [transformer, '93.4', '97.2', deep-cnn-4, '89.9', '95.0', '166.4']
    caption: trec6. Accuracy in %, seed 0.
    hardware: Intel Xeon at 2.0 GHz with AVX-512, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. Each time is one brief measurement, good
    to a factor of two. The standard error of a test figure is about 1.2 points.
    `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    The transformer is better than the teachers above, and so is its `kim-cnn`.

    **Does depth help?** Not measurably on these questions. From one layer to four, the test figure
    rises by 1.2 points and validation falls by 0.4. A stacked student cannot run on tables, so it takes
    over 30 times as long.
