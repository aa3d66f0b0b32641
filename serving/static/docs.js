for (const form of document.forms) {
  const request = form.querySelector("textarea");
  request.value = JSON.stringify(JSON.parse(request.value), null, 1);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const reply = await fetch(form.dataset.path, { method: "POST", body: request.value });
    form.querySelector("pre").textContent = `${reply.status}\n${JSON.stringify(await reply.json(), null, 1)}`;
  };
}
