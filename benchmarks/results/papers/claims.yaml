- commands: [python -m benchmarks.papers.claims]
  tables:
  - header: [Set, Teacher, Recipe, Teacher less CNN, Student, Less CNN, Verdict]
    rows:
    - [trec6, lstm, The paper's, −1.9 (−3.4 to −0.4), '90.5', −0.6 (−1.5 to +0.3), Not shown]
    - [trec6, bilstm, Transfer set, −1.9 (−3.2 to −0.5), '90.1', −1.0 (−2.3 to +0.3), Not shown]
    - [trec6, fasttext, Transfer set, −4.5 (−6.8 to −2.1), '88.3', −2.8 (−4.6 to −1.0), Fails]
    - [imdb, lstm, The paper's, +0.6 (+0.2 to +1.0), '88.2', +1.3 (+0.9 to +1.6), Holds]
    caption: '**Blending beats the CNN alone.** Test accuracy in %, and differences in points with 95% intervals. They are paired by test row and averaged over the seeds, so they show how much depends on the rows, but not how much depends on the seed.'
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
  - header: [Set, Teachers, Recipe, Teachers' gap, Students' gap, Verdict]
    rows:
    - [trec6, bilstm over fasttext, Transfer set, +2.6 (+0.0 to +5.2), +1.8 (−0.2 to +3.8), Not shown]
    caption: '**A better teacher gives a better student.** Every pair of teachers of which one is measurably the better, with intervals as above.'
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
  - header: [Set, Teacher, Student's runtime, Speed-up, Verdict]
    rows:
    - [trec6, lstm, PyTorch, 0.7 (0.7 to 0.8), Fails]
    - [trec6, lstm, Tables, 48.3 (39.6 to 59.0), Holds]
    - [imdb, lstm, PyTorch, 0.8 (0.8 to 0.9), Fails]
    - [imdb, lstm, Tables, 37.1 (32.8 to 41.9), Holds]
    caption: '**The student is 15 times as fast.** 64 test texts on one thread, with a 95% interval over 7 rounds. The teacher runs under PyTorch.'
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    The paper's best teacher, ULMFiT, is missing: it has not been trained to full strength.
  findings: |
    1. **Blending beats the CNN alone where the teacher is better than the CNN**, as the LSTM is on `imdb`. The student
       even passes its teacher there. On `trec6` every teacher here is worse than the CNN, and blending gains nothing.
    2. **That a better teacher gives a better student is not shown** by these teachers, which are close together. The
       much better [transformer](#teachers-and-students) does give a better one.
    3. **The student is 15 times as fast only on its tables.** Under PyTorch it is slower than our small LSTM, which is
       narrow and reads at most 512 tokens.
