-- Five-minute sums by every dimension, and by tags.
{% from 'buckets.jinja' import sums %}
{{ sums(1, labels) }}
