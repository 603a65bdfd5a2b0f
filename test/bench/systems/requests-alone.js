// A loop with no durability and no SDK: what it costs only to send each longer request.
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { answerCalls } from "../remote.js";
import { toolResult } from "../work.js";

const post = (body) =>
  new Promise((resolve, reject) => {
    const url = `${process.env.MODEL_URL}/chat/completions`;
    request(url, { method: "POST" }, (response) => resolve(text(response)))
      .on("error", reject)
      .end(JSON.stringify(body));
  });

answerCalls({
  async run(prompt) {
    const messages = [{ role: "user", content: prompt }];
    for (;;) {
      const [first] = (await post({ model: "instant", stream: true, messages })).split("\n", 1);
      const { delta } = JSON.parse(first.slice("data: ".length)).choices[0];
      if (!delta.tool_calls) return delta.content;
      const [call] = delta.tool_calls;
      const content = toolResult(JSON.parse(call.function.arguments));
      messages.push(delta, { role: "tool", tool_call_id: call.id, content });
    }
  },
});
