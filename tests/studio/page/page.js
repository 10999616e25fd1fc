// Like Studio's page: it changes run without loading a page, and gets the run's replies over a websocket.
function join() {
  const run = decodeURIComponent(location.pathname.split("/runs/")[1] ?? "");
  const socket = new WebSocket(`ws://${location.host}/socket.io/?EIO=4&transport=websocket`);
  socket.onmessage = ({ data }) => {
    if (data.startsWith("0")) socket.send("40/client,");
    if (data.startsWith("40/client")) socket.send(`42/client,${JSON.stringify(["joinRunRoom", run])}`);
    if (data.startsWith('42/client,["pushMessages"')) {
      const bubbles = JSON.parse(data.slice("42/client,".length))[1].map((reply) => {
        const bubble = Object.assign(document.createElement("p"), { className: "reply" });
        bubble.textContent = reply.messages[0].content;
        bubble.__reactFiber$standIn = { key: reply.replyId, return: null };
        return bubble;
      });
      document.querySelector("#root").replaceChildren(...bubbles);
      socket.close();
    }
  };
}

window.selectRun = (run) => {
  history.replaceState(null, "", `/projects/any/runs/${run}`);
  join();
};
join();
