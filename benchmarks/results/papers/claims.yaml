- commands: [python -m benchmarks.papers.claims --sets imdb]
  tables:
  - header: [Set, Teacher, Recipe, Teacher less CNN, Student, Less CNN, Verdict]
    rows:
    - [imdb, lstm, The paper's, +0.6 (+0.2 to +1.0), '88.2', +1.3 (+0.9 to +1.6), Holds]
    caption: '**Blending beats the CNN alone.** Test accuracy in %, and differences in points with 95% intervals. They are paired by test row and averaged over the seeds, so they show how much depends on the rows, but not how much depends on the seed.'
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
  - header: [Set, Teacher, Student's runtime, Speed-up, Verdict]
    rows:
    - [imdb, lstm, PyTorch, 0.9 (0.8 to 0.9), Fails]
    - [imdb, lstm, Tables, 46.7 (44.5 to 49.0), Holds]
    caption: '**The student is 15 times as fast.** 64 test texts on one thread, with a 95% interval over 7 rounds. The teacher runs under PyTorch.'
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
