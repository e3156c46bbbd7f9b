const ort = require("onnxruntime-web");
const arrays = { float32: Float32Array, int32: Int32Array, int64: BigInt64Array,
  int8: Int8Array, uint8: Uint8Array };
const bytes = (hex) => new Uint8Array(Buffer.from(hex, "hex"));
const tensor = ([type, dims, hex]) => new ort.Tensor(type, new arrays[type](bytes(hex).buffer), dims);
const plain = (y) => [y.type, y.dims, Buffer.from(y.data.buffer).toString("hex")];
async function run({ model, inputs }) {
  const session = await ort.InferenceSession.create(bytes(model));
  const feeds = Object.fromEntries(Object.entries(inputs).map(([name, x]) => [name, tensor(x)]));
  const results = await session.run(feeds).finally(() => session.release());
  return { outputs: session.outputNames.map((name) => plain(results[name])) };
}
console.log(ort.env.versions.web);
require("readline").createInterface({ input: process.stdin }).on("line", async (line) =>
  console.log(JSON.stringify(await run(JSON.parse(line)).catch((error) => ({ error: `${error}` })))));
