- commands: [python -m benchmarks.server]
  tables:
  - header: [Texts a request, Server, Requests/s, Against fastText, Against no model, 'CPU, µs', 'p50, ms', 'p99, ms', p99 against fastText, Errors, 'Memory, MB']
    rows:
    - ['1', textblend serve, '5,798', 1.42×, 1.11×, '171', '10.9', '12.0', 0.70×, '0', 106.6 → 106.8]
    - ['1', fastText behind FastAPI, '4,097', 1.00×, 0.79×, '242', '15.4', '17.2', 1.00×, '0', 158.8 → 159.2]
    - ['1', fastText with no framework, '10,763', 2.63×, 2.07×, '92', '5.8', '6.9', 0.40×, '0', 156.9 → 157.4]
    - ['1', FastAPI with no model, '5,209', 1.27×, 1.00×, '191', '12.1', '13.4', 0.78×, '0', 71.2 → 71.8]
    - ['100', textblend serve, '1,089', 2.55×, 0.37×, '915', '58.0', '63.7', 0.41×, '0', 111.6 → 112.5]
    - ['100', fastText behind FastAPI, '426', 1.00×, 0.15×, '2,337', '148.2', '156.6', 1.00×, '0', 160.3 → 160.5]
    - ['100', fastText with no framework, '456', 1.07×, 0.16×, '2,041', '129.0', '263.4', 1.68×, '0', 158.7 → 159.0]
    - ['100', FastAPI with no model, '2,912', 6.83×, 1.00×, '320', '20.1', '46.3', 0.30×, '0', 72.8 → 73.1]
    caption: Test texts of ag_news from 64 connections, in 4 rounds of 2 s after a warm-up. The server and wrk have a core each. Against fastText means behind FastAPI. CPU is the server's time for a request, latencies are medians over the rounds, and memory is resident size at the start and the end. All run on uvicorn with httptools and asyncio. The peers keep no metrics and enforce no limits.
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  findings: |
    The model is about a hundredth of a single-text request's cost, so send many texts in each.
