# LiteLLM, sending what it asks of Claude through `prefixwatch proxy`. See docs/gateways.md.
model_list:
  - model_name: claude
    litellm_params:
      model: anthropic/claude-fable-5-2
      api_key: os.environ/ANTHROPIC_API_KEY
      api_base: http://127.0.0.1:4319

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
  # Passes callers' `x-` headers on, so that they can send X-Prefixwatch-Service and -Version.
  forward_client_headers_to_llm_api: true
