- commands: [python -m benchmarks.papers.students --teachers fasttext bilstm ulmfit --students kim-cnn]
  tables:
  - header: [Teacher, Validation, Test, Student, Validation, Test, µs per text]
    rows:
    - [fasttext, '80.2 (79.9, 80.0, 80.8)', '86.7 (85.6, 87.6, 86.8)', kim-cnn, '82.9 (81.0, 83.9, 83.8)', '88.3 (87.0, 87.6, 90.4)', '1.1']
    - [bilstm, '88.0 (86.8, 88.7, 88.7)', '89.3 (88.6, 90.6, 88.6)', kim-cnn, '87.7 (86.4, 88.7, 87.9)', '90.1 (90.6, 89.2, 90.6)', '1.1']
    - [ulmfit, '90.9 (88.9, 91.7, 92.1)', '94.4 (94.2, 93.8, 95.2)', kim-cnn, '90.0 (88.1, 91.5, 90.4)', '92.4 (92.2, 92.4, 92.6)', '1.2']
    caption: trec6. Accuracy in %; with several seeds, the mean and then each seed.
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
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
