-- What the cache replay found, by the dimensions that have few values.
{% from 'replays.jinja' import cells %}
{{ cells(0, coarse_labels) }}
