"""Text that would do something if it were not kept as text. Its addresses are relative or on the test's own server."""

MARKUP = (
    '<img src="/alive" onerror="document.title=\'alive\'"><script>document.title="alive"</script>'
    '</text></svg></textarea>" autofocus onfocus="document.title=\'alive\'" <a href="/alive">link</a> {{ 7 * 7 }}'
)
MARKDOWN = "![picture](/alive) [link](/alive) <http://127.0.0.1/alive> http://127.0.0.1/alive a|b `` ` **bold** &amp;"
HOSTILE = f"{MARKUP} {MARKDOWN}\n\n# Heading\n```\n- item"
