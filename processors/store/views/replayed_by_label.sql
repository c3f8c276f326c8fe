-- What the cache replay found, by every label and by conversation.
{% from 'replays.jinja' import cells %}
{{ cells(1, labels + ('conversation', 'conversation_id')) }}
