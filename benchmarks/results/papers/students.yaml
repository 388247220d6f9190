- commands: [python -m benchmarks.papers.students --seeds 0, python -m benchmarks.papers.students --teachers bilstm --students kim-cnn-published]
  tables:
  - header: [Teacher, Validation, Test, Student, Validation, Test, µs per text]
    rows:
    - [fasttext, '84.0', '88.6', kim-cnn, '85.5', '90.6', '3.0']
    - [bilstm, '89.5', '92.4', kim-cnn, '87.7', '91.8', '3.2']
    - [bilstm, '89.1 (89.5, 88.6, 89.0)', '91.5 (92.4, 89.0, 93.0)', kim-cnn-published, '88.4 (87.0, 88.1, 90.3)', '91.7 (92.6, 90.2, 92.4)', '3.3']
    - [transformer, '93.4', '97.2', kim-cnn, '90.6', '94.2', '4.9']
    - [transformer, '93.4', '97.2', deep-cnn-1, '90.3', '93.8', '84.7']
    - [transformer, '93.4', '97.2', deep-cnn-2, '89.9', '94.2', '194.5']
    - [transformer, '93.4', '97.2', deep-cnn-4, '89.9', '95.0', '166.4']
    caption: trec6. Accuracy in %, seed 0; with several seeds, the mean and then each seed.
    hardware: Intel Xeon at 2.0 GHz with AVX-512, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. Each time is one brief measurement, good
    to a factor of two. The standard error of a test figure is about 1.2 points.
    `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    **Does the paper's blend beat the CNN alone?** Not measurably. In the [tables
    above](#the-blending-paper), on `trec6` it adds 0.8 points with the LSTM and 0.4 with the AWD-LSTM,
    less than the spread between seeds. A teacher that has learnt the training rows says little about
    them that their labels do not. On the larger sets the blend loses, but 45 seconds leave those
    teachers worse than the CNN, so that is no test of the claim.

    **Does a better teacher give a better student?** Yes, given a transfer set: the three `kim-cnn`
    students rank as their teachers do, over 3.6 points on the test split and 5.1 on validation. The
    teacher must be better than the student alone. The `bilstm` is not, and its student's 91.7 falls
    short of both the paper's 92.3 and the 92.6 of the same CNN alone.

    **Does depth help?** Not measurably on these questions. From one layer to four, the test figure
    rises by 1.2 points and validation falls by 0.4. A stacked student cannot run on tables, so it takes
    over 30 times as long.
