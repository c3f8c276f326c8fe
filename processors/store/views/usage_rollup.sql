-- Five-minute sums by the dimensions that have few values.
{% from 'buckets.jinja' import sums %}
{{ sums(0, coarse_labels) }}
