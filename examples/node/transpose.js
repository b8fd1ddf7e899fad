// Tune the tile of a matrix transpose that is written in JavaScript.
//
//     npm install && node transpose.js
//
// It starts `ktune-bridge`, or joins the core whose connection file KTUNE_BRIDGE names.

import { withCore } from "./client.js";

const n = 512;
const matrix = Float32Array.from({ length: n * n }, (_, at) => at);
const transposed = new Float32Array(n * n);

function transpose({ rows, columns }) {
  for (let top = 0; top < n; top += rows)
    for (let left = 0; left < n; left += columns)
      for (let y = top; y < top + rows; y++)
        for (let x = left; x < left + columns; x++) transposed[x * n + y] = matrix[y * n + x];
}

function measure(configuration) {
  transposed.fill(-1);
  const times = Array.from({ length: 5 }, () => {
    const start = performance.now();
    transpose(configuration);
    return performance.now() - start;
  });
  const isRight = transposed.every((value, at) => value === matrix[(at % n) * n + Math.floor(at / n)]);
  return isRight ? { times } : { status: "correctness", message: "That is not the transpose." };
}

const { results, env } = await withCore(async (request) => {
  const { search } = await request("open", {
    name: "transpose",
    parameters: [
      ["rows", [4, 16, 64, 256]],
      ["columns", [4, 16, 64, 256]],
    ],
    options: { restrictions: ["rows * columns <= 4096"] },
  });
  for (;;) {
    const [next] = (await request("ask", { search })).trials;
    if (!next) return request("close", { search });
    await request("tell", { search, trial: next.trial, ...measure(next.configuration) });
  }
});

const { rows, columns, time } = env.best_config;
console.log(`Best of ${results.length}: rows=${rows}, columns=${columns}, ${time.toFixed(3)} ms`);
